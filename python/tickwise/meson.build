module_files = files('__init__.py', '_columns.py', '_cursor.py', '_handle.py', '_library.py',
  '_recording.py', '_rows.py', 'py.typed')

# The build folder gets a whole package, for PYTHONPATH=build/python.
foreach file : module_files
  fs.copyfile(file)
endforeach

if get_option('wheel')
  python = import('python').find_installation(pure: false)
  python.install_sources(module_files, subdir: 'tickwise')
  module_dir = python.get_install_dir() / 'tickwise'
else
  folders = run_command('../folders.py', get_option('prefix'), get_option('libdir'),
    get_option('python_dir'), check: true).stdout().strip().split('\n')
  module_dir = folders[0]
  install_data(module_files, install_dir: module_dir)
  install_symlink('libtickwise.so.1', pointing_to: folders[1] / 'libtickwise.so.1',
    install_dir: module_dir)
endif

custom_target(input: libtickwise, output: 'libtickwise.so.1', command: ['cp', '@INPUT@', '@OUTPUT@'],
  build_by_default: true, install: get_option('wheel'), install_dir: module_dir)

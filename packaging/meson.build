manual = executable('manual', 'manual.c', 'completion.c', 'man_page.c', c_args: version,
  link_whole: verbs, dependencies: core)

foreach kind, target : {
  'man': ['tickwise.1', get_option('mandir') / 'man1'],
  'bash': ['tickwise', get_option('datadir') / 'bash-completion/completions'],
  'zsh': ['_tickwise', get_option('datadir') / 'zsh/site-functions'],
}
  custom_target(kind, command: [manual, kind], output: target[0], capture: true,
    install: true, install_dir: target[1], install_mode: 'rw-r--r--')
endforeach

install_headers('../include/tickwise.h')
pkgconfig = import('pkgconfig')
pkgconfig.generate(name: 'tickwise', version: meson.project_version(),
  description: 'Markers and zones for the tickwise tracer (header only)',
  install_dir: get_option('datadir') / 'pkgconfig')

install_headers('../include/tickwise/reader.h', subdir: 'tickwise')
pkgconfig.generate(name: 'libtickwise', version: meson.project_version(),
  description: 'Reads the recordings of the tickwise tracer',
  libraries: ['-L${libdir}', '-ltickwise'],
  install_dir: get_option('libdir') / 'pkgconfig')

doc_dir = get_option('datadir') / 'doc/tickwise'
install_data('../README.md', install_dir: doc_dir)
install_subdir('../docs', install_dir: doc_dir)

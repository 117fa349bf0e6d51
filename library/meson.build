exports = meson.current_source_dir() / 'exports.map'
libtickwise = shared_library('tickwise',
  'columns.c', 'cursor.c', 'dictionary.c', 'errors.c', 'locate.c', 'pages.c', 'recording.c',
  'selection.c',
  c_args: version, dependencies: core, soversion: 1,
  link_args: '-Wl,--version-script=' + exports, link_depends: exports,
  install: not get_option('wheel'))

libtickwise_dep = declare_dependency(link_with: libtickwise, include_directories: '../include')
meson.override_dependency('libtickwise', libtickwise_dep)

# They are there to be traced, so they are always optimised and never sanitized.
foreach name : ['lock', 'markers', 'server']
  executable(name, name + '.c', include_directories: '../include',
    dependencies: dependency('threads'), override_options: ['b_sanitize=none', 'optimization=2'])
endforeach

# The sources go beside the manual, whose commands use them.
install_subdir('../examples', install_dir: get_option('datadir') / 'doc/tickwise',
  exclude_files: 'meson.build', exclude_directories: '__pycache__')

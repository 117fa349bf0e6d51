# They are there to be traced, so they are always optimised and never sanitized.
foreach name : ['markers', 'server']
  executable(name, name + '.c', include_directories: '../include',
    override_options: ['b_sanitize=none', 'optimization=2'])
endforeach

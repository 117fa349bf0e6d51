cli_sources = files('help.c', 'parse.c', 'verbs.c')
foreach name : ['annotate', 'attach', 'branches', 'calls', 'checks', 'diff', 'doctor', 'explain',
  'export', 'graph', 'import', 'info', 'latency', 'pack', 'probes', 'reading', 'recording_options', 'report',
  'run', 'self_test', 'snapshots']
  if fs.exists(name + '.c')
    cli_sources += files(name + '.c')
  endif
endforeach
verbs = static_library('verbs', cli_sources, c_args: version, dependencies: core, pic: false)

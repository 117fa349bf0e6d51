# tests/fuzz/run builds with libFuzzer. Any other build gets a main that replays inputs.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
harness = static_library('harness', 'harness.c', fuzzing ? [] : 'replay.c', dependencies: core,
  pic: false)
foreach target : ['bundles', 'debug_files', 'go_tables', 'jit_logs', 'packets', 'perf_data',
                  'probe_events', 'summary', 'units', 'capture_expressions', 'kcore']
  executable(target, target + '.c', dependencies: core, link_whole: [harness, verbs],
    link_args: fuzzing ? ['-fsanitize=fuzzer'] : [])
endforeach

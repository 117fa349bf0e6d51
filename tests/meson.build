# Each folder adds to these lists. Its name is the suite of its tests.
unit_tests = []
script_tests = []
unsanitized_suites = ['guest', 'page'] # too slow to run again under the sanitizers
priorities = {'guest': 2, 'kernel_flow': 1, 'project': 1, 'collector': 1, 'probe': 1} # the longest start first

folders = [
  'encoder', 'base', 'image', 'recording', 'flow', 'timeline', 'threads', 'collector', 'probe',
  'report', 'causes', 'capture', 'summary', 'top', 'code', 'go', 'jit', 'export', 'page', 'robust',
  'library', 'fuzz', 'doctor', 'soak', 'guest', 'kernel_flow', 'project',
]
if get_option('b_sanitize') == 'thread'
  folders = ['encoder', 'threads'] # only what decodes with several threads
endif
foreach folder : folders
  subdir(folder)
endforeach

test_env = {
  'CMOCKA_MESSAGE_OUTPUT': 'TAP',
  'TICKWISE_BUILD': meson.project_build_root(),
  'TICKWISE_SOURCE': meson.project_source_root(),
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1:exitcode=99',
  'ASAN_OPTIONS': 'exitcode=99',
  'TSAN_OPTIONS': 'halt_on_error=1:exitcode=99',
}

# An entry is { 'suite': ..., 'name': ..., 'sources': files(...) }, with optional 'dependencies'.
foreach unit : unit_tests
  name = unit['suite'] + '_' + unit['name']
  program = executable(name, unit['sources'],
    dependencies: [core, cmocka, unit.get('dependencies', [])])
  test(unit['name'], program, suite: unit['suite'], protocol: 'tap', env: test_env, timeout: 300)
endforeach

# An entry is the name of a folder that holds test_*.py files.
pytest = find_program('pytest-3', 'pytest', required: false, disabler: true)
shell = find_program('sh')
foreach suite : script_tests
  if not (sanitized and suite in unsanitized_suites)
    test('scripts', shell,
      args: ['-c', 'exec "$0" --tap "$1" 3>&1 >&2', pytest.full_path(), meson.current_source_dir() / suite],
      suite: suite, protocol: 'tap', env: test_env, timeout: 1800,
      priority: priorities.get(suite, 0))
  endif
endforeach

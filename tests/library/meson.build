# This one has only the shared library and the public header, as a user's program would.
test('api', executable('api', 'api.c', include_directories: root,
    dependencies: [libtickwise_dep, cmocka, dependency('threads')]),
  suite: 'library', protocol: 'tap',
  env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP', 'TICKWISE_SOURCE': meson.project_source_root(),
        'UBSAN_OPTIONS': 'halt_on_error=1'})
script_tests += 'library'

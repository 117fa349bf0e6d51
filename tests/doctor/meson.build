unit_tests += {'suite': 'doctor', 'name': 'host', 'sources': files('host.c')}

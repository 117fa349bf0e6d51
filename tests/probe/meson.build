script_tests += 'probe'
unit_tests += {'suite': 'probe', 'name': 'clock', 'sources': files('clock.c')}

script_tests += 'collector'
unit_tests += {'suite': 'collector', 'name': 'patching', 'sources': files('patching.c')}

script_tests += 'collector'
unit_tests += {'suite': 'collector', 'name': 'patching', 'sources': files('patching.c')}
unit_tests += {'suite': 'collector', 'name': 'kernel_copy', 'sources': files('kernel_copy.c')}

script_tests += 'collector'

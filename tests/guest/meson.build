script_tests += 'guest'

script_tests += 'summary'

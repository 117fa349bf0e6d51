script_tests += 'causes'

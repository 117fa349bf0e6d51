script_tests += 'top'

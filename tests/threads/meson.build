script_tests += 'threads'

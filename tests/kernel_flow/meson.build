script_tests += 'kernel_flow'

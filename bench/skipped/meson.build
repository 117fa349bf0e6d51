executable('plan', 'plan.c', dependencies: core)

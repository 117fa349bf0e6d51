import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['build*/'] },
  js.configs.recommended,
  {
    rules: {
      'eqeqeq': 'error',
      'max-len': ['error', { code: 100 }],
      'no-shadow': 'error',
      'prefer-const': ['error', { destructuring: 'all' }],
      // Names come from the traced program, so nothing may turn text into markup.
      'no-restricted-properties': ['error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map(property => ({ property }))],
    },
  },
  { files: ['output/page/**', 'bench/page/**'], languageOptions: { globals: globals.browser } },
  { files: ['tests/**', 'fixtures/**'], languageOptions: { globals: globals.node } },
];

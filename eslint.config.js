import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

// Imports point down this list, never up.
const layers = [
  'cli',
  'server',
  'operator',
  'replicas',
  'identity',
  'tenancy',
  'admission',
  'relay',
  'cluster',
  'telemetry',
  'concurrency',
  'scheduler',
  'policy',
  'kube',
];
const layersWithoutIo = ['concurrency', 'scheduler', 'policy', 'kube'];

function importRule(layer) {
  const forbidden = [...layers.slice(0, layers.indexOf(layer)), 'bench', 'test'];
  const patterns = [
    { regex: `^(\\.\\./)+(${forbidden.join('|')})/`, message: 'Imports point down the layers.' },
  ];
  if (layersWithoutIo.includes(layer)) {
    patterns.push({
      regex: '^(node:(fs|net|tls|http|child_process|timers)|undici)',
      message: 'This layer does no I/O.',
    });
  }
  if (layer === 'scheduler') {
    patterns.push({ regex: '^(?!\\./)', message: 'The scheduler imports only its own files.' });
  }
  return {
    files: [`src/${layer}/**`],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
}

export default defineConfig(
  { ignores: ['dist', 'results'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    files: ['**/*.js'],
    languageOptions: { globals: { process: 'readonly', console: 'readonly' } },
  },
  {
    files: ['src/**/*.ts', 'bench/**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  layers.map(importRule),
);

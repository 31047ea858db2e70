// The fixtures are what version 0.1.0 accepted or wrote. To pass a test, mend the code and not them.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';

export const fixturePath = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
export const fixture = (name) => parse(readFileSync(fixturePath(name), 'utf8'));

/** Every value within, with its path. The items of a list share a path, so that it may grow. */
function nodesOf(value, path = '') {
  const children = Object.entries(typeof value === 'object' ? (value ?? {}) : {});
  const pathOf = (key) => (Array.isArray(value) ? `${path}[]` : `${path}.${key}`);
  return [[path, value], ...children.flatMap(([key, child]) => nodesOf(child, pathOf(key)))];
}

/** A null tells no type, so it asks only for its key. */
const shapeOf = (value) =>
  nodesOf(value).flatMap(([path, node]) =>
    node === null ? [path] : [path, `${path}: ${Array.isArray(node) ? 'array' : typeof node}`],
  );

const valuesOf = (value) =>
  nodesOf(value).map(([path, node]) =>
    typeof node === 'object' ? path : `${path} = ${JSON.stringify(node)}`,
  );

function lost(today, released) {
  const kept = new Set(today);
  return [...new Set(released)].filter((line) => !kept.has(line));
}

export const lostKeys = (today, released) => lost(shapeOf(today), shapeOf(released));

function assertNone(lines) {
  assert.ok(lines.length === 0, `Version 0.1.0 had these, now gone:\n${lines.join('\n')}`);
}

/** Each released key is there, with the same type. More may be. */
export const assertKeepsKeys = (today, released) => assertNone(lostKeys(today, released));

/** Each released key and item is there, with the same value. More may be. */
export const assertKeepsValues = (today, released) =>
  assertNone(lost(valuesOf(today), valuesOf(released)));

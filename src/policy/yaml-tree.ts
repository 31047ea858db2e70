import { isAlias, isMap, isScalar, isSeq } from 'yaml';
import type { Alias, ParsedNode, Scalar, YAMLMap, YAMLSeq } from 'yaml';
import { quote } from './fault.ts';

/**
 * Scalars stay as they were typed, and the schema decides what they mean. So the label value `1.10`
 * is not the number 1.1, and `"30"` is as good as `30`.
 */
export type Value = string | null | Value[] | { [key: string]: Value };

/** A fault at an offset into the text. */
export interface Flaw {
  readonly offset: number;
  readonly message: string;
}

interface Place {
  /** Of the key in a mapping, or of the item in a list. */
  readonly offset: number;
  readonly node: ParsedNode | null;
}

/** More than a policy of the largest size can hold without aliases. */
const MAX_VALUES = 600_000;
const MAX_DEPTH = 64;
const NULL = /^(?:|~|null|Null|NULL)$/;

/**
 * A YAML document as plain values that remember where they were written. The `yaml` package's own
 * conversion forgets that, and takes quadratic time over many keys or aliases.
 */
export class YamlTree {
  readonly root: Value;
  readonly flaws: Flaw[] = [];
  readonly #rootPlace: Place;
  readonly #places = new Map<Value, Map<PropertyKey, Place>>();
  readonly #anchors = new Map<string, { value: Value; size: number }>();
  /** How many values there are so far, were every alias written out. */
  #size = 0;

  constructor(contents: ParsedNode | null) {
    this.#rootPlace = { offset: contents?.range[0] ?? 0, node: contents };
    this.root = this.#convert(contents, 0);
  }

  /** Where `path` was written or, if it was not, the nearest thing that encloses it. */
  placeOf(path: readonly PropertyKey[]): Place {
    let place = this.#rootPlace;
    let value = this.root;
    for (const step of path) {
      const next = this.#places.get(value)?.get(step);
      if (next === undefined) break;
      place = next;
      value = (value as Record<PropertyKey, Value>)[step] ?? null;
    }
    return place;
  }

  #convert(node: ParsedNode | null, depth: number): Value {
    if (node === null || this.#size > MAX_VALUES) return null;
    if (isAlias(node)) return this.#resolve(node);
    if (depth > MAX_DEPTH) return this.#flaw(node, `nested more than ${MAX_DEPTH} levels deep`);

    const sizeBefore = this.#size++;
    let value: Value;
    if (isMap(node)) value = this.#convertMap(node, depth + 1);
    else if (isSeq(node)) value = this.#convertList(node, depth + 1);
    else value = textOf(node);
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - sizeBefore });
    return value;
  }

  #resolve(alias: Alias.Parsed): Value {
    const anchor = this.#anchors.get(alias.source);
    if (anchor === undefined) {
      const text = quote(`*${alias.source}`);
      return this.#flaw(alias, `no anchor comes before ${text}; if it is a pattern, quote it`);
    }
    this.#size += anchor.size;
    if (this.#size <= MAX_VALUES) return anchor.value;
    return this.#flaw(alias, `aliases expand to more than ${MAX_VALUES} values; use fewer`);
  }

  #convertList(list: YAMLSeq.Parsed, depth: number): Value {
    const values = list.items.map((item) => this.#convert(item, depth));
    const places = list.items.map(
      (node, index) => [index, { offset: node.range[0], node }] as const,
    );
    this.#places.set(values, new Map(places));
    return values;
  }

  #convertMap(map: YAMLMap.Parsed, depth: number): Value {
    const values = new Map<string, Value>();
    const places = new Map<PropertyKey, Place>();
    const merges: [key: ParsedNode, source: Value][] = [];
    for (const { key: keyNode, value: node } of map.items) {
      const key = this.#convert(keyNode, depth);
      const value = this.#convert(node, depth);
      if (this.#size > MAX_VALUES) return null;
      if (typeof key !== 'string') {
        this.#flaw(keyNode, 'a key must be plain text; is this a template that was not filled in?');
      } else if (key === '<<' && isScalar(keyNode) && keyNode.type === 'PLAIN') {
        for (const source of Array.isArray(value) ? value : [value]) merges.push([keyNode, source]);
      } else if (values.has(key)) {
        this.#flaw(
          keyNode,
          `the key ${quote(key)} appears twice; remove one, or add a missing "-"`,
        );
      } else {
        values.set(key, value);
        places.set(key, { offset: keyNode.range[0], node });
      }
    }

    for (const [keyNode, source] of merges) {
      if (!isMapping(source))
        return this.#flaw(keyNode, '"<<" takes a mapping, or an alias of one');
      for (const [key, place] of this.#places.get(source) ?? []) {
        if (places.has(key)) continue;
        values.set(String(key), source[String(key)] ?? null);
        places.set(key, place);
      }
    }
    const mapping = Object.fromEntries(values);
    this.#places.set(mapping, places);
    return mapping;
  }

  #flaw(node: ParsedNode, message: string): null {
    this.flaws.push({ offset: node.range[0], message });
    return null;
  }
}

export function isMapping(value: unknown): value is Record<string, Value> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function textOf({ type, source }: Scalar.Parsed): string | null {
  return type === 'PLAIN' && NULL.test(source) ? null : source;
}

import { isAlias, isMap, isScalar, isSeq } from 'yaml';
import type { Alias, ParsedNode, Scalar, YAMLMap, YAMLSeq } from 'yaml';
import { quote } from '../../util/printable.ts';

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

interface SourceLocation {
  /** Of the key in a mapping, or of the item in a list. */
  readonly offset: number;
  readonly node: ParsedNode | null;
}

const MAX_ALIAS_WEIGHT = 4 * 1024 * 1024;
const WEIGHT_PER_VALUE = 16;
const NULL = /^(?:|~|null|Null|NULL)$/;

/**
 * A YAML document as plain values that remember where they were written. The `yaml` package's own
 * conversion forgets that, and takes quadratic time over many keys or aliases.
 */
export class YamlTree {
  readonly root: Value;
  readonly flaws: Flaw[] = [];
  /** False if a flaw left a hole in `root`. */
  isWhole = true;
  private readonly rootPlace: SourceLocation;
  private readonly places = new Map<Value, Map<PropertyKey, SourceLocation>>();
  private readonly items = new Map<Value, readonly ParsedNode[]>();
  private readonly anchors = new Map<string, { value: Value; weight: number }>();
  private writtenWeight = 0;
  /** What its aliases stand for, roughly in bytes were they written out. */
  aliasWeight = 0;

  constructor(contents: ParsedNode | null) {
    this.rootPlace = { offset: contents?.range[0] ?? 0, node: contents };
    this.root = this.convert(contents);
  }

  /** Where `path` was written or, if it was not, the nearest thing that encloses it. */
  placeOf(path: readonly PropertyKey[]): SourceLocation {
    let place = this.rootPlace;
    let value = this.root;
    for (const step of path) {
      const node = this.items.get(value)?.[step as number];
      const next = node?.range
        ? { offset: node.range[0], node }
        : this.places.get(value)?.get(step);
      if (next === undefined) break;
      place = next;
      value = (value as Record<PropertyKey, Value>)[step] ?? null;
    }
    return place;
  }

  flawAt(path: readonly PropertyKey[], message: string): Flaw {
    return { offset: this.placeOf(path).offset, message };
  }

  private convert(node: ParsedNode | null): Value {
    if (node === null || this.aliasWeight > MAX_ALIAS_WEIGHT) return null;
    if (isAlias(node)) return this.resolve(node);
    if (node.tag?.startsWith('!')) {
      return this.hole(node, `${quote(node.tag)} is a YAML tag, which a policy has no use for`);
    }

    const weightBefore = this.writtenWeight + this.aliasWeight;
    this.writtenWeight += WEIGHT_PER_VALUE + (isScalar(node) ? node.source.length : 0);
    let value: Value;
    if (isMap(node)) value = this.convertMap(node);
    else if (isSeq(node)) value = this.convertList(node);
    else value = textOf(node);
    const weight = this.writtenWeight + this.aliasWeight - weightBefore;
    if (node.anchor) this.anchors.set(node.anchor, { value, weight });
    return value;
  }

  private resolve(alias: Alias.Parsed): Value {
    const anchor = this.anchors.get(alias.source);
    if (anchor === undefined) {
      const text = quote(`*${alias.source}`);
      return this.hole(alias, `no anchor comes before ${text}; if it is a pattern, quote it`);
    }
    this.aliasWeight += anchor.weight;
    if (this.aliasWeight <= MAX_ALIAS_WEIGHT) return anchor.value;
    return this.hole(alias, 'the aliases expand to more than 4 MiB; use defaults in their place');
  }

  private convertList(list: YAMLSeq.Parsed): Value {
    const values = list.items.map((item) => this.convert(item));
    this.items.set(values, list.items);
    return values;
  }

  private convertMap(map: YAMLMap.Parsed): Value {
    const values = new Map<string, Value>();
    const places = new Map<PropertyKey, SourceLocation>();
    const merges: [key: ParsedNode, source: Value][] = [];
    for (const { key: keyNode, value: node } of map.items) {
      const key = this.convert(keyNode);
      const value = this.convert(node);
      if (this.aliasWeight > MAX_ALIAS_WEIGHT) return null;
      if (typeof key !== 'string' || key === '__proto__') {
        this.hole(
          keyNode,
          'a key must be a plain name; is this a template that was not filled in?',
        );
      } else if (key === '<<' && isScalar(keyNode) && keyNode.type === 'PLAIN') {
        for (const source of Array.isArray(value) ? value : [value]) merges.push([keyNode, source]);
      } else if (values.has(key)) {
        const message = `the key ${quote(key)} appears twice; remove one, or add a missing "-"`;
        this.flaws.push({ offset: keyNode.range[0], message });
      } else {
        values.set(key, value);
        places.set(key, { offset: keyNode.range[0], node });
      }
    }

    for (const [keyNode, source] of merges) {
      if (!isMapping(source)) return this.hole(keyNode, '"<<" takes a mapping, or an alias of one');
      for (const [key, place] of this.places.get(source) ?? []) {
        if (places.has(key)) continue;
        values.set(String(key), source[String(key)] ?? null);
        places.set(key, place);
      }
    }
    const mapping = Object.fromEntries(values);
    if (places.size > 0) this.places.set(mapping, places);
    return mapping;
  }

  private hole(node: ParsedNode, message: string): null {
    this.flaws.push({ offset: node.range[0], message });
    this.isWhole = false;
    return null;
  }
}

export function isMapping(value: unknown): value is Record<string, Value> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function textOf({ type, source }: Scalar.Parsed): string | null {
  return type === 'PLAIN' && NULL.test(source) ? null : source;
}

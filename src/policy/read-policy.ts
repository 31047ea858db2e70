import { isScalar } from 'yaml';
import { decodeText } from './decode-text.ts';
import { offsetMapper } from './embedded-text.ts';
import { quote, type Fault } from './fault.ts';
import { parseYaml } from './parse-yaml.ts';
import { completePolicy, type Policy } from './policy.ts';
import { policySchema } from './schema.ts';
import { isMapping, type Flaw, type Value, type YamlTree } from './yaml-tree.ts';

export const MAX_POLICY_BYTES = 1024 * 1024;
/** The key of a ConfigMap that holds the policy. */
export const POLICY_KEY = 'policy.yaml';
const MAX_FAULTS = 100;

export type PolicyReading =
  | { readonly kind: 'policy'; readonly policy: Policy }
  | { readonly kind: 'faults'; readonly faults: readonly Fault[] };

/** Reads a policy in YAML or JSON, bare or inside a ConfigMap manifest. */
export function readPolicy(input: string | Uint8Array): PolicyReading {
  if (Buffer.byteLength(input) > MAX_POLICY_BYTES) {
    const message = 'the policy is larger than 1 MiB; shorten it with patterns and defaults';
    return { kind: 'faults', faults: [{ line: undefined, message }] };
  }
  const text = normalize(typeof input === 'string' ? input : decodeText(input));
  const result = readText(text, true);
  if (!Array.isArray(result)) return { kind: 'policy', policy: result };
  return { kind: 'faults', faults: toFaults(text, result) };
}

/** No-break spaces come with text that is copied from a web page, and YAML does not take them as blanks. */
function normalize(text: string): string {
  return text
    .replace(/^\ufeff/, '')
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00a0', ' ');
}

function readText(text: string, mayBeManifest: boolean): Policy | Flaw[] {
  const parsed = parseYaml(text);
  if ('flaws' in parsed) return parsed.flaws;
  const { trees } = parsed;
  const isManifests =
    mayBeManifest && trees.length > 0 && trees.every(({ root }) => isManifest(root));
  const result = isManifests ? readManifests(text, trees) : readBare(trees);
  const flaws = trees.flatMap((tree) => tree.flaws);
  return flaws.length === 0 ? result : flaws.concat(Array.isArray(result) ? result : []);
}

function readBare([tree, second]: readonly YamlTree[]): Policy | Flaw[] {
  if (tree === undefined) {
    return [{ offset: 0, message: 'the policy is empty; it needs at least "version: 1"' }];
  }
  if (second !== undefined) {
    return [flawAt(second, [], 'a second document starts here; a policy is one document')];
  }

  const result = policySchema.safeParse(tree.root);
  if (result.success) return completePolicy(result.data);
  return result.error.issues
    .slice(0, MAX_FAULTS + 1)
    .map(({ path, message }) => flawAt(tree, path, `${formatPath(path)} ${message}`));
}

function isManifest(value: Value): boolean {
  return isMapping(value) && 'kind' in value && !('version' in value || 'tenants' in value);
}

function readManifests(text: string, trees: readonly YamlTree[]): Policy | Flaw[] {
  const configMaps = trees.flatMap(configMapsIn);
  const [holder, second] = configMaps.filter(({ data }) => isMapping(data) && POLICY_KEY in data);
  if (holder === undefined) {
    const [first] = configMaps;
    if (first)
      return [flawAt(first.tree, first.path, `the ConfigMap's data has no key "${POLICY_KEY}"`)];
    const message = 'kind is not ConfigMap; give a ConfigMap, or a bare policy with "version: 1"';
    return trees.slice(0, 1).map((tree) => flawAt(tree, ['kind'], message));
  }
  if (second !== undefined) {
    return [
      flawAt(second.tree, second.path, 'a second ConfigMap holds a policy; keep one in a file'),
    ];
  }

  const { node, offset } = holder.tree.placeOf([...holder.path, POLICY_KEY]);
  if (!isScalar(node)) {
    return [
      { offset, message: `a ConfigMap holds text; write "${POLICY_KEY}: |" above the policy` },
    ];
  }
  const policyText = normalize(node.source);
  const result = readText(policyText, false);
  if (!Array.isArray(result)) return result;
  const toOuter = offsetMapper(text, node, policyText);
  return firstFlaws(result).map((flaw) => ({ ...flaw, offset: toOuter(flaw.offset) }));
}

/** Looks inside a `List` too, which is what `kubectl get` prints for several objects. */
function configMapsIn(
  tree: YamlTree,
): { tree: YamlTree; path: PropertyKey[]; data: Value | undefined }[] {
  const { root } = tree;
  const objects =
    isMapping(root) && Array.isArray(root.items)
      ? root.items.map((object, index) => ({ object, path: ['items', index] }))
      : [{ object: root, path: [] }];
  return objects.flatMap(({ object, path }) =>
    isMapping(object) && object.kind === 'ConfigMap'
      ? [{ tree, path: [...path, 'data'], data: object.data }]
      : [],
  );
}

function flawAt(tree: YamlTree, path: readonly PropertyKey[], message: string): Flaw {
  return { offset: tree.placeOf(path).offset, message };
}

function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.map((step) => {
    if (typeof step !== 'string') return `[${String(step)}]`;
    return /^[\w-]{1,64}$/.test(step) ? `.${step}` : `.${quote(step)}`;
  });
  return steps.join('').replace(/^\./, '') || 'the policy';
}

/** One more than is shown, so that the reader can be told that there are more. */
function firstFlaws(flaws: readonly Flaw[]): Flaw[] {
  return flaws.toSorted((a, b) => a.offset - b.offset).slice(0, MAX_FAULTS + 1);
}

function toFaults(text: string, flaws: readonly Flaw[]): Fault[] {
  // A fault at the very end, such as an unclosed bracket, belongs to the last line with text on it.
  const lastOffset = text.trimEnd().length;
  let line = 1;
  let counted = 0;
  return firstFlaws(flaws).map(({ offset, message }, index) => {
    for (; counted < Math.min(offset, lastOffset); counted++) if (text[counted] === '\n') line++;
    return { line, message: index < MAX_FAULTS ? message : 'more faults follow from here on' };
  });
}

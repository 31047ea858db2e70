import { isScalar } from 'yaml';
import { z } from 'zod';
import { MAX_FAULTS, type Fault, type Remark } from './fault.ts';
import type { Delegation } from './policy.ts';
import {
  delegatedSchema,
  policySchema,
  type DelegatedEntries,
  type PolicyEntries,
} from './schema/policy-schema.ts';
import { offsetMapper } from './yaml/embedded-text.ts';
import {
  applySchema,
  draftOf,
  normalize,
  readDocuments,
  type Draft,
  type ParseResult,
} from './yaml/read-document.ts';
import { isMapping, type Value, type YamlTree } from './yaml/yaml-tree.ts';

/** The key of a ConfigMap that holds the policy. */
export const POLICY_KEY = 'policy.yaml';

export const MAX_DELEGATED_BYTES = 64 * 1024;

type BareReader<T> = (trees: readonly YamlTree[]) => Draft<T>;

/** Picks the key to read among those of a ConfigMap. */
type KeyChooser = (keys: readonly string[]) => string;

interface ConfigMapData {
  readonly tree: YamlTree;
  readonly path: readonly PropertyKey[];
  readonly data: Value | undefined;
}

/** Reads a policy in YAML or JSON, bare or inside a ConfigMap manifest. */
export function readPolicyEntries(input: string | Uint8Array): ParseResult<PolicyEntries> {
  return readBareOrInManifest(input, (trees) => applySchema(trees, policySchema, 'policy'));
}

/** Gives each remark on a good policy its line, by reading it again as if they were its faults. */
export function locateRemarks(input: Uint8Array, remarks: Iterable<Remark>): readonly Fault[] {
  const shown: Remark[] = [];
  for (const remark of remarks) if (shown.push(remark) > MAX_FAULTS) break;
  if (shown.length === 0) return [];
  const schema = z.unknown().superRefine((_, context) => {
    for (const { path, message } of shown)
      context.addIssue({ code: 'custom', path: [...path], message });
  });
  const reading = readBareOrInManifest(input, (trees) => applySchema(trees, schema, 'policy'));
  return 'faults' in reading ? reading.faults : [];
}

/** Reads what a `tenantsFrom` ConfigMap holds. */
export function readDelegatedEntries(
  input: string | Uint8Array,
  delegation: Delegation,
): ParseResult<DelegatedEntries> {
  if (Buffer.byteLength(input) > MAX_DELEGATED_BYTES) {
    const message = 'the list of sub-tenants is larger than 64 KiB; shorten it';
    return { faults: [{ line: undefined, message }] };
  }
  const readBare: BareReader<DelegatedEntries> = (trees) => {
    const bloated = trees.find(({ aliasWeight }) => aliasWeight > MAX_DELEGATED_BYTES);
    if (bloated === undefined) return applySchema(trees, delegatedSchema(delegation), 'policy');
    return { flaws: [bloated.flawAt([], 'the aliases expand to more than 64 KiB; use fewer')] };
  };
  return readBareOrInManifest(input, readBare, delegatedKeyAmong);
}

/** `kubectl create configmap --from-file` names the key after the file, so a lone key may have any name. */
export function delegatedKeyAmong([key, another]: readonly string[]): string {
  return key !== undefined && another === undefined ? key : POLICY_KEY;
}

function readBareOrInManifest<T>(
  input: string | Uint8Array,
  readBare: BareReader<T>,
  keyAmong: KeyChooser = () => POLICY_KEY,
): ParseResult<T> {
  return readDocuments(input, 'policy', (trees, text) =>
    trees.length > 0 && trees.every(isManifest)
      ? readManifests(trees, text, readBare, keyAmong)
      : readBare(trees),
  );
}

function isManifest({ root }: YamlTree): boolean {
  return isMapping(root) && 'kind' in root && !('version' in root || 'tenants' in root);
}

function readManifests<T>(
  trees: readonly YamlTree[],
  text: string,
  readBare: BareReader<T>,
  keyAmong: KeyChooser,
): Draft<T> {
  const refuse = ({ tree, path }: ConfigMapData, message: string): Draft<never> => ({
    flaws: [tree.flawAt(path, message)],
  });
  const configMaps = trees.flatMap(configMapsIn);
  const [first] = configMaps;
  if (first === undefined) {
    const message = 'kind is not ConfigMap; give a ConfigMap, or a bare policy with "version: 1"';
    return { flaws: trees.slice(0, 1).map((tree) => tree.flawAt(['kind'], message)) };
  }
  const key = keyAmong(
    configMaps.flatMap(({ data }) => (isMapping(data) ? Object.keys(data) : [])),
  );
  const [holder, second] = configMaps.filter(({ data }) => isMapping(data) && key in data);
  if (holder === undefined) return refuse(first, `the ConfigMap's data has no key "${POLICY_KEY}"`);
  if (second !== undefined) return refuse(second, 'a second ConfigMap holds a policy; keep one');

  const { node, offset } = holder.tree.placeOf([...holder.path, key]);
  if (!isScalar(node)) {
    const message = `a ConfigMap holds text; write "${POLICY_KEY}: |" above the policy`;
    return { flaws: [{ offset, message }] };
  }
  const policyText = normalize(node.source);
  const draft = draftOf(policyText, readBare);
  if ('value' in draft) return draft;
  const toOuter = offsetMapper(text, node, policyText);
  return { flaws: draft.flaws.map((flaw) => ({ ...flaw, offset: toOuter(flaw.offset) })) };
}

/** Looks inside a `List` too, which is what `kubectl get` prints for several objects. */
function configMapsIn(tree: YamlTree): ConfigMapData[] {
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

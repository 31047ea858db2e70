// Finds a cluster's teams. Namespaces are placed by what is declared of them, and then people by where they are bound.
import type { Labels } from '../kube/label-selector.ts';
import { DEFAULT_TENANT, SYSTEM_TENANT, type Subject } from '../policy/policy.ts';
import { tenantNameFor } from '../tenancy/discovery/discovered-names.ts';
import { formatSubject } from '../tenancy/explain/evidence.ts';
import { append } from '../tenancy/index/pattern-index.ts';
import { controllersIn, type Controllers } from './controllers.ts';
import type { Survey } from './read-cluster.ts';

const CAPSULE_LABEL = 'capsule.clastix.io/tenant';
const TEAM_LABEL =
  /(?:^|[/._-])(?:team|tenant|owner|squad|customer|project)(?:[_-]?(?:name|id))?$/i;
const HNC_DEPTH = /^(.+)\.tree\.hnc\.x-k8s\.io\/depth$/;
const READER_ROLE = /view|read/i;
/** So many of the smallest groups around one are tried as proof that it spans teams. */
const WITNESSES = 4;

export interface Team {
  readonly name: string;
  readonly namespaces: string[];
  readonly subjects: Subject[];
  readonly reasons: Set<string>;
}

/** Where one subject is bound. Where it may write somewhere, the places where it only reads do not count. */
interface Reach {
  readonly subject: Subject;
  readonly namespaces: ReadonlySet<string>;
}

export function isOfTheCluster(namespace: string): boolean {
  return (
    namespace === 'default' || namespace === 'evenkeel' || /^(kube|openshift)-/.test(namespace)
  );
}

export class Teams {
  readonly byName = new Map<string, Team>();
  readonly byNamespace = new Map<string, Team>();
  /** Subjects that belong to no one team, each with the number of namespaces that it is bound in. */
  readonly spanning: { readonly subject: Subject; readonly namespaces: number }[] = [];
  readonly controllers: Controllers;
  /** The labels that name teams, most used first. */
  readonly labelKeys: readonly string[];
  private readonly reachesIn = new Map<string, Reach[]>();
  private readonly placedSubjects = new Set<string>();

  constructor(private readonly survey: Survey) {
    this.controllers = controllersIn(survey);
    this.labelKeys = teamLabelsIn(survey.labelsByNamespace);
    this.placeByCapsule();
    for (const namespace of survey.labelsByNamespace.keys()) this.placeByLabels(namespace);
    const order = ({ subject }: Reach): number =>
      ['Group', 'User', 'ServiceAccount'].indexOf(subject.kind);
    for (const reach of this.reaches().sort(
      (a, b) => order(a) - order(b) || a.namespaces.size - b.namespaces.size,
    ))
      this.placeByBindings(reach);
  }

  get unplaced(): string[] {
    return [...this.survey.labelsByNamespace.keys()].filter((namespace) => this.isFree(namespace));
  }

  private isOfTeams(namespace: string): boolean {
    return (
      this.survey.labelsByNamespace.has(namespace) &&
      !isOfTheCluster(namespace) &&
      !this.controllers.namespaces.has(namespace)
    );
  }

  private isFree(namespace: string): boolean {
    return this.isOfTeams(namespace) && !this.byNamespace.has(namespace);
  }

  private team(found: string, reason: string): Team {
    const isTaken =
      [SYSTEM_TENANT, DEFAULT_TENANT].includes(found) || this.controllers.shared.has(found);
    const name = tenantNameFor(isTaken ? `${found}-team` : found);
    const team = this.byName.get(name) ?? {
      name,
      namespaces: [],
      subjects: [],
      reasons: new Set<string>(),
    };
    this.byName.set(name, team);
    team.reasons.add(reason);
    return team;
  }

  /** A controller's namespace can be declared a team's, though bindings there say nothing. */
  private mayHold(namespace: string): boolean {
    return (
      this.isFree(namespace) ||
      (this.controllers.namespaces.has(namespace) &&
        !isOfTheCluster(namespace) &&
        !this.byNamespace.has(namespace))
    );
  }

  private hold(team: Team, namespace: string): void {
    if (!this.mayHold(namespace)) return;
    team.namespaces.push(namespace);
    this.byNamespace.set(namespace, team);
  }

  private admit(team: Team, subject: Subject): void {
    team.subjects.push(subject);
    this.placedSubjects.add(formatSubject(subject));
  }

  private placeByCapsule(): void {
    const { capsuleTenants } = this.survey;
    const owned = new Map<string, number>();
    for (const owner of capsuleTenants.flatMap(({ owners }) => owners.map(formatSubject)))
      owned.set(owner, (owned.get(owner) ?? 0) + 1);
    for (const { name, namespaces, owners } of capsuleTenants) {
      const team = this.team(name, 'a Capsule Tenant');
      for (const namespace of namespaces) this.hold(team, namespace);
      for (const owner of owners)
        if (owned.get(formatSubject(owner)) === 1 && isPlain(owner)) this.admit(team, owner);
    }
  }

  /** By its own label, that of its nearest ancestor in HNC, or else the root of its tree. */
  private placeByLabels(namespace: string): void {
    if (!this.mayHold(namespace)) return;
    const labelsOf = (name: string): Labels => this.survey.labelsByNamespace.get(name) ?? {};
    const ancestors = Object.entries(labelsOf(namespace))
      .flatMap(
        ([key, depth]) =>
          HNC_DEPTH.exec(key)
            ?.slice(1)
            .map((name) => ({ name, depth: Number(depth) })) ?? [],
      )
      .filter(({ depth }) => depth > 0)
      .sort((a, b) => a.depth - b.depth)
      .map(({ name }) => name);
    for (const name of [namespace, ...ancestors]) {
      const key = this.labelKeys.find((each) => labelsOf(name)[each]);
      if (key)
        return this.hold(
          this.team(labelsOf(name)[key] ?? '', name === namespace ? `the label ${key}` : 'HNC'),
          namespace,
        );
    }
    const root = ancestors.at(-1);
    if (root === undefined) return;
    const team = this.byNamespace.get(root) ?? this.team(root, 'HNC');
    for (const name of [root, namespace]) this.hold(team, name);
  }

  private reaches(): Reach[] {
    const bySubject = new Map<
      string,
      { subject: Subject; writes: Set<string>; reads: Set<string> }
    >();
    for (const { subject, namespace, role } of this.survey.bindings) {
      if (!this.isOfTeams(namespace) || !isPlain(subject)) continue;
      const entry = bySubject.get(formatSubject(subject)) ?? {
        subject,
        writes: new Set<string>(),
        reads: new Set<string>(),
      };
      entry[READER_ROLE.test(role) ? 'reads' : 'writes'].add(namespace);
      bySubject.set(formatSubject(subject), entry);
    }
    return Array.from(bySubject.values(), ({ subject, writes, reads }) => {
      const reach = { subject, namespaces: writes.size > 0 ? writes : reads };
      const namesakes = this.namesakesOf(reach);
      const home = { subject, namespaces: namesakes.length > 0 ? new Set(namesakes) : writes };
      for (const namespace of home.namespaces) append(this.reachesIn, namespace, home);
      return reach;
    });
  }

  private placeByBindings(reach: Reach): void {
    const { subject } = reach;
    const isAccount = subject.kind === 'ServiceAccount';
    // An account belongs to whoever has its namespace.
    if (
      this.placedSubjects.has(formatSubject(subject)) ||
      (isAccount && !this.isFree(subject.namespace))
    )
      return;
    const all = [...reach.namespaces];
    const namesakes = this.namesakesOf(reach);
    const isWide = (namespaces: readonly string[]): boolean =>
      new Set(namespaces.flatMap((each) => this.byNamespace.get(each) ?? [])).size > 1;
    const spans =
      isWide(all) || (all.some((each) => this.isFree(each)) && this.joinsStrangers(reach));
    const own =
      namesakes.length > 0 || spans
        ? all.filter((each) => namesakes.includes(each) || (!spans && this.isFree(each)))
        : all;
    if (own.length === 0 || isWide(own))
      return void this.spanning.push({ subject, namespaces: all.length });
    const known = own.map((each) => this.byNamespace.get(each)).find(Boolean);
    if (isAccount && !known) return;
    const team =
      known ??
      this.team(
        subject.kind === 'Group' ? shortNameOf(subject) : (own.toSorted()[0] ?? ''),
        'RoleBindings',
      );
    team.reasons.add('RoleBindings');
    this.admit(team, subject);
    // One person's or robot's access is too little to give a namespace to a team that is known otherwise.
    if (!known || subject.kind === 'Group') for (const namespace of own) this.hold(team, namespace);
  }

  /** A group that has its team's name stays that team's, though it has been let into a neighbour's namespace. */
  private namesakesOf({ subject, namespaces }: Reach): string[] {
    const name = shortNameOf(subject);
    const isNamesake = (namespace: string): boolean =>
      this.isFree(namespace)
        ? `${namespace}-`.startsWith(`${name}-`)
        : this.byNamespace.get(namespace)?.name === name;
    return subject.kind === 'Group' ? [...namespaces].filter(isNamesake) : [];
  }

  /**
   * Whether it is bound beside two others that have no namespace in common. People prove that of a group
   * only if it is the one group there, and no namespace is named after it.
   */
  private joinsStrangers(reach: Reach): boolean {
    const beside = new Set(
      [...reach.namespaces].flatMap((namespace) => this.reachesIn.get(namespace) ?? []),
    );
    const isLoneGroup = [...beside].every(
      ({ subject }) => subject === reach.subject || subject.kind !== 'Group',
    );
    const asksPeople = isLoneGroup && this.namesakesOf(reach).length === 0;
    const kinds = [
      'Group',
      reach.subject.kind,
      asksPeople && reach.subject.kind === 'Group' && 'User',
    ];
    const others = [...beside]
      .filter(({ subject }) => subject !== reach.subject && kinds.includes(subject.kind))
      .sort((a, b) => a.namespaces.size - b.namespaces.size);
    return others
      .slice(0, WITNESSES)
      .some((one) =>
        others.some((other) =>
          [...one.namespaces].every((namespace) => !other.namespaces.has(namespace)),
        ),
      );
  }
}

/** Without what an identity provider puts before or after it. */
function shortNameOf({ name }: Subject): string {
  return name.replace(/^.*[:/#]|@.*$/g, '') || name;
}

/** Not one of Kubernetes' own, and with a name that a policy reads as it stands. */
function isPlain({ name }: Subject): boolean {
  return (
    !name.startsWith('system:') &&
    name === name.trim() &&
    /^[^*\p{C}\ufffd“”‘’]{1,1024}$/u.test(name)
  );
}

function teamLabelsIn(labelsByNamespace: Survey['labelsByNamespace']): string[] {
  const counts = new Map<string, number>();
  for (const labels of labelsByNamespace.values())
    for (const key of Object.keys(labels))
      if (TEAM_LABEL.test(key)) counts.set(key, (counts.get(key) ?? 0) + 1);
  // An owner is often a person, and a project often a part of a team.
  const rankOf = (key: string): number =>
    key === CAPSULE_LABEL ? 2 : Number(/team|tenant|squad|customer/i.test(key));
  return [...counts]
    .sort(([a, ofA], [b, ofB]) => rankOf(b) - rankOf(a) || ofB - ofA)
    .map(([key]) => key);
}

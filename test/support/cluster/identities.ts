// The users of the identity tests, who pays for them, and whom they may impersonate.
export const POLICY = `
version: 1
tenants:
  - { name: team-a, subjects: [{ kind: Group, name: team-a }], namespaces: [team-a] }
  - { name: team-b, subjects: [{ kind: User, name: bob }] }
impersonators: [{ kind: User, name: front-end }]
`;
export const RBAC = `
kind: List
apiVersion: v1
items:
  - { apiVersion: v1, kind: Namespace, metadata: { name: team-a } }
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: { name: stand-in }
    rules:
      - { apiGroups: [''], resources: [users, groups, serviceaccounts], verbs: [impersonate], resourceNames: [bob, devs, robot] }
      - { apiGroups: [authentication.k8s.io], resources: [uids, userextras/example.com/Scope], verbs: [impersonate], resourceNames: [ok] }
      - { apiGroups: [''], resources: [namespaces], verbs: [watch] }
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: { name: stand-in }
    roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stand-in }
    subjects: [{ kind: User, name: alice }, { kind: User, name: front-end }]
`;
export const OIDC_USER = {
  name: 'https://sso.example.com#oidc',
  groups: [...Array.from({ length: 200 }, (_, index) => `sso:group-${index}`), 'team-a'],
  token: `eyJ${'x'.repeat(24_000)}.signature`,
};
export const CROWD = Array.from({ length: 200 }, (_, index) => ({
  name: `u${index}`,
  groups: ['team-a'],
}));

/** A caller as the API server knows it. */
export interface UserInfo {
  readonly username: string;
  readonly uid: string;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/** The key of an extra, in the tokens of pods. */
export const POD_NAME = 'authentication.kubernetes.io/pod-name';
export const AUTHENTICATED = 'system:authenticated';
export const UNAUTHENTICATED = 'system:unauthenticated';

export const ANONYMOUS: UserInfo = {
  username: 'system:anonymous',
  uid: '',
  groups: [UNAUTHENTICATED],
  extra: {},
};

/** A caller as the API server knows it. */
export interface UserInfo {
  readonly username: string;
  readonly uid: string;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

export const AUTHENTICATED = 'system:authenticated';
export const UNAUTHENTICATED = 'system:unauthenticated';

export const ANONYMOUS: UserInfo = {
  username: 'system:anonymous',
  uid: '',
  groups: [UNAUTHENTICATED],
  extra: {},
};

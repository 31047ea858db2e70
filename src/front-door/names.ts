export const FRONT_DOOR_GROUP = { namespace: 'evenkeel', name: 'front-door' };
export const POLICY_CONFIG_MAP = 'evenkeel-policy';
/** The names in the proxy's two certificates. */
export const OWN_USER = 'system:evenkeel';
export const FRONT_PROXY_NAME = 'evenkeel-front-proxy';
export const LOOPBACK = '127.0.0.1';
export const PROBES = ['livenessProbe', 'readinessProbe', 'startupProbe'] as const;

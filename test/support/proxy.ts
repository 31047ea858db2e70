import { startProxy, type ProxyOptions } from '../../bench/sandbox/proxy-process.ts';
import type { Sandbox } from '../../bench/sandbox/sandbox.ts';
import { createClient, type ClientOptions, type Protocol } from './clients/client.ts';

let policyFiles = 0;

/** The built proxy in front of a sandbox. `policy` is the text of a policy file. */
export async function startTestProxy(
  sandbox: Sandbox,
  options: ProxyOptions & { policy?: string } = {},
) {
  const policyPath =
    options.policy && sandbox.workspace.write(`policy-${policyFiles++}.yaml`, options.policy);
  const flags = [...(policyPath ? [`--policy=${policyPath}`] : []), ...(options.flags ?? [])];
  const proxy = await startProxy(sandbox, { ...options, flags });
  const metricsText = async () => (await fetch(`${proxy.adminUrl}/metrics`)).text();

  return {
    ...proxy,
    policyPath,
    metricsText,
    /** The sum of the series of `evenkeel_NAME` that have these labels; undefined if there is none. */
    metric: async (name: string, labels: Record<string, string> = {}) =>
      sumOfSeries(await metricsText(), name, labels),
    /** As a user of the sandbox, or with any credential. Close it when done. */
    client: (user: string | Omit<ClientOptions, 'ca'>, protocol: Protocol = 'h2') =>
      createClient(proxy.url, protocol, {
        ca: sandbox.ca,
        ...(typeof user === 'string' ? { token: sandbox.tokenOf(user) } : user),
      }),
    kubectl: (
      user: string,
      args: string[],
      more: { input?: string; env?: NodeJS.ProcessEnv } = {},
    ) => sandbox.kubectl(args, { ...more, kubeconfig: sandbox.kubeconfigFor(user, proxy.url) }),
  };
}

export type TestProxy = Awaited<ReturnType<typeof startTestProxy>>;

export function sumOfSeries(text: string, name: string, labels: Record<string, string> = {}) {
  const values = text
    .split('\n')
    .filter((line) => line.split(/[{ ]/)[0] === `evenkeel_${name}`)
    .filter((line) =>
      Object.entries(labels).every(([key, value]) => line.includes(`${key}="${value}"`)),
    )
    .map((line) => Number(line.split(' ').at(-1)));
  return values.length > 0 ? values.reduce((sum, value) => sum + value) : undefined;
}

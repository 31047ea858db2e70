import { parse } from 'yaml';
import { z } from 'zod';
import { messageOf, UserError } from '../../util/errors.ts';
import { printable } from '../../util/printable.ts';

const podSchema = z.object({
  spec: z.object({
    containers: z.tuple(
      [
        z.object({
          image: z.string(),
          command: z.array(z.string()),
          args: z.array(z.string()).default([]),
        }),
      ],
      z.unknown(),
    ),
  }),
});

/** Callers' own headers by any other name would pass on the connections that carry our certificate. */
const USUAL_HEADERS = {
  '--requestheader-username-headers': 'x-remote-user',
  '--requestheader-group-headers': 'x-remote-group',
  '--requestheader-extra-headers-prefix': 'x-remote-extra-',
  '--requestheader-uid-headers': 'x-remote-uid',
};

/** A command line's flags, which are written `--name=value`. */
export class Flags {
  constructor(private readonly words: readonly string[]) {}

  /** Of a list, which may be repeated. */
  values(name: string): string[] {
    const given = this.words.filter((word) => word.startsWith(`${name}=`));
    return [...new Set(given.flatMap((word) => word.slice(name.length + 1).split(',')))].filter(
      Boolean,
    );
  }

  value(name: string): string | undefined {
    return this.words.findLast((word) => word.startsWith(`${name}=`))?.slice(name.length + 1);
  }
}

export interface ServerManifest {
  readonly flags: Flags;
  /** Of Kubernetes 1. */
  readonly minorVersion: number;
}

export function readServerManifest(text: string, source: string): ServerManifest {
  const refusal = (cause: string): UserError => new UserError(printable(`${source} ${cause}`));
  let document: unknown;
  try {
    document = parse(text, { logLevel: 'error' });
  } catch (error) {
    throw refusal(`is not YAML: ${messageOf(error).split('\n', 1).join()}`);
  }
  const [server] = podSchema.safeParse(document).data?.spec.containers ?? [];
  if (!server?.command[0]?.endsWith('kube-apiserver'))
    throw refusal("is not the static pod of kubeadm's kube-apiserver; name that with --manifest");
  const flags = new Flags([...server.command, ...server.args]);
  const fault = headerFaultIn(flags);
  if (fault) throw refusal(fault);
  return { flags, minorVersion: Number(/:v1\.(\d+)/.exec(server.image)?.[1] ?? 0) };
}

export function headerFaultIn(flags: Flags): string | undefined {
  const [name, usual] =
    Object.entries(USUAL_HEADERS).find(([flag, header]) => {
      const values = flags.values(flag);
      return values.length === 0
        ? !flag.includes('uid')
        : values.some((value) => value.toLowerCase() !== header);
    }) ?? [];
  return name && `must have ${name}=${usual} and no other, or any caller could claim to be anyone`;
}

import { readFileSync } from 'node:fs';

/** Linux counts CPU time in hundredths of a second, whatever the kernel's own tick. */
const TICK_MS = 10;

export interface Usage {
  readonly cpuMs: number;
  readonly residentMiB: number;
}

/** Undefined once the process has ended, and on systems without /proc. */
export function usageOf(pid: number | undefined): Usage | undefined {
  if (pid === undefined) return undefined;
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const [userTicks, systemTicks] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12);
    const resident = /^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
    if (!resident) return undefined;
    return {
      cpuMs: (Number(userTicks) + Number(systemTicks)) * TICK_MS,
      residentMiB: Math.round(Number(resident[1]) / 1024),
    };
  } catch {
    return undefined;
  }
}

// What a replica tells the others of the requests that it sends, so that none takes them for direct ones.
import { hash } from 'node:crypto';
import { z } from 'zod';
import type { RoutedUsers } from '../telemetry/activity/routed-users.ts';

const MAX_USERS = 200;

/** The most requests at once, by a short hash of the user. */
export const routedNoteSchema = z.record(z.string(), z.number().min(0));
export type RoutedNote = z.output<typeof routedNoteSchema>;

export const noteKeyOf = (user: string): string => hash('sha256', user, 'base64url').slice(0, 5);

export function routedNoteOf(routed: RoutedUsers): RoutedNote {
  const busiest = routed.allPeaks().slice(0, MAX_USERS);
  return Object.fromEntries(busiest.map(([user, requests]) => [noteKeyOf(user), requests]));
}

import { nameSelectedBy } from './field-selector.ts';
import type { ListOptions } from './request-info.ts';
import { booleanOf, type Query } from './url-encoding.ts';

/** What the query of a request for a collection says. */
export interface ListQuery {
  readonly isWatch: boolean;
  /** The one object that the field selector asks for, if any. */
  readonly name: string;
  readonly options: ListOptions;
}

// For a query that it cannot decode, the server uses Go's `ToLower`, which does not fold the long s.
const FALSE_WHEN_LOWERED = /^(?:0|false)$/i;
const INTEGER = /^[+-]?\d+$/;
const SIGN_AND_ZEROS = /^[+-]?0*/;
const ANY_VERSION = /^0*$/;

/**
 * Label selectors are not parsed. A malformed one is refused by the server at once, so nothing that
 * is read here makes such a request cost more than it seems to.
 */
export function readListQuery(query: Query, isWatchPath: boolean): ListQuery {
  const fieldSelector = query.get('fieldSelector') ?? '';
  const name = nameSelectedBy(fieldSelector);
  const limit = query.get('limit');
  const isWellFormed =
    name !== undefined && isAbsentOrInt64(limit) && isAbsentOrInt64(query.get('timeoutSeconds'));

  const isWatch =
    isWatchPath ||
    booleanOf(query, 'watch', isWellFormed ? undefined : FALSE_WHEN_LOWERED) === true;
  const resourceVersion = query.get('resourceVersion') ?? '';
  return {
    isWatch,
    name: isWellFormed ? name : '',
    options: {
      labelSelector: query.get('labelSelector') ?? '',
      fieldSelector,
      limit: isWellFormed && limit !== undefined ? Math.max(0, Number(limit)) : 0,
      resourceVersion,
      sendsInitialEvents:
        isWatch && (booleanOf(query, 'sendInitialEvents') ?? ANY_VERSION.test(resourceVersion)),
    },
  };
}

function isAbsentOrInt64(text: string | undefined): boolean {
  if (text === undefined) return true;
  if (!INTEGER.test(text)) return false;
  if (text.length < 19) return true;
  const digits = text.replace(SIGN_AND_ZEROS, '');
  const largest = text.startsWith('-') ? '9223372036854775808' : '9223372036854775807';
  return digits.length < largest.length || (digits.length === largest.length && digits <= largest);
}

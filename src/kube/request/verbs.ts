const RESOURCE_VERBS = 'get list watch create update patch delete deletecollection proxy';
/** These occur only on paths such as /version. */
export const NON_RESOURCE_VERBS = ['post', 'put', 'head', 'options'];
/** What a rate limit or a brake may name. A misspelt one would match nothing. */
export const VERBS = [...RESOURCE_VERBS.split(' '), ...NON_RESOURCE_VERBS, '*'];

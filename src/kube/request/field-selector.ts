const NAME_FIELD = 'metadata.name';
const OPERATOR = /!=|==|=/;
const ESCAPED = /\\([\\,=])/g;
const NEEDS_ESCAPE = /[\\,=]/;

/**
 * The one object that a field selector asks for, or the empty string if it may match several.
 * Undefined if the API server would refuse the selector.
 */
export function nameSelectedBy(selector: string): string | undefined {
  if (selector === '') return '';

  let first: { term: string; name: string } | undefined;
  for (const term of splitTerms(selector)) {
    if (term === '') continue;
    const operator = OPERATOR.exec(term);
    if (operator === null) return undefined;
    const value = term.slice(operator.index + operator[0].length);
    if (NEEDS_ESCAPE.test(value.replace(ESCAPED, ''))) return undefined;

    const selectsName = operator[0] !== '!=' && term.slice(0, operator.index) === NAME_FIELD;
    // The server sorts the terms and takes the first that fits.
    if (selectsName && (first === undefined || term < first.term)) {
      first = { term, name: value.replace(ESCAPED, '$1') };
    }
  }
  return first !== undefined && isPathSegment(first.name) ? first.name : '';
}

function splitTerms(selector: string): string[] {
  const terms: string[] = [];
  let start = 0;
  for (let at = 0; at < selector.length; at++) {
    if (selector[at] === '\\') {
      at++;
    } else if (selector[at] === ',') {
      terms.push(selector.slice(start, at));
      start = at + 1;
    }
  }
  terms.push(selector.slice(start));
  return terms;
}

function isPathSegment(name: string): boolean {
  return name !== '.' && name !== '..' && !name.includes('/') && !name.includes('%');
}

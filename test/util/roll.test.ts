import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import { Roll } from '../../src/util/roll.ts';

const someMembers = () => Array.from({ length: 5 }, (_, id) => ({ id, rollPosition: -1 }));

it('holds what a Set would', () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(4)), { size: 'medium' });
  const property = fc.property(steps, (changes) => {
    const [members, roll, set] = [someMembers(), new Roll(), new Set()];
    for (const [joins, id] of changes) {
      if (joins) for (const each of [roll, set]) each.add(members[id]);
      else assert.equal(roll.delete(members[id]), set.delete(members[id]));
      assert.deepEqual([roll.size, new Set(roll)], [set.size, set]);
    }
  });
  fc.assert(property, { seed: 1 });
});

it('visits once each member that stays while others leave', () => {
  const [members, roll] = [someMembers(), new Roll()];
  for (const member of members) roll.add(member);
  const visited = [];
  for (const member of roll) {
    visited.push(member.id);
    roll.delete(member);
    roll.delete(members[2]);
  }
  assert.deepEqual(visited, [0, 1, 3, 4]);
});

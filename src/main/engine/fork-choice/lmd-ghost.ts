import { groupBy } from "../../../shared/lists.js";
import type { BlockNode } from "./block-tree.js";

/** How many votes have `head` as their head. */
export interface HeadVotes {
  readonly head: BlockNode;
  readonly weight: number;
}

interface Branch {
  readonly child: BlockNode;
  weight: number;
  readonly votes: HeadVotes[];
}

const totalWeight = (votes: readonly HeadVotes[]): number =>
  votes.reduce((sum, { weight }) => sum + weight, 0);

function heaviestBranch(fork: BlockNode, onward: Branch, leaving: readonly HeadVotes[]): Branch {
  let best = onward;
  const aside = leaving.filter(({ head }) => head !== fork);
  for (const [child, votes] of groupBy(aside, ({ head }) => head.atDepth(fork.depth + 1))) {
    const weight = totalWeight(votes);
    const wins = weight > best.weight || (weight === best.weight && child.root > best.child.root);
    if (wins) best = { child, weight, votes };
  }
  return best;
}

/**
 * From `start`, steps to the heaviest child (on a tie, the larger root) for as long as it weighs
 * `minWeight`, at least 1.
 *
 * Weights change only where a vote's ancestry leaves the path, so the walk aims at the deepest
 * vote and stops at those places alone. Its cost follows the number of distinct heads voted for,
 * not the number of blocks.
 */
export function followVotes(
  start: BlockNode,
  support: readonly HeadVotes[],
  minWeight: number,
): BlockNode {
  let at = start;
  let votes = support.filter(({ head }) => head.descendsFrom(start));
  aim: while (votes.length > 0) {
    const goal = votes.reduce(
      (deepest, { head }) => (head.depth > deepest.depth ? head : deepest),
      at,
    );
    const stops = [...groupBy(votes, ({ head }) => head.commonAncestor(goal))];
    let weight = totalWeight(votes);
    if (weight < minWeight) break;
    for (const [fork, leaving] of stops.sort(([a], [b]) => a.depth - b.depth)) {
      if (fork === goal) return goal;
      weight -= totalWeight(leaving);
      const onward: Branch = { child: goal.atDepth(fork.depth + 1), weight, votes };
      const best = heaviestBranch(fork, onward, leaving);
      if (best.weight < minWeight) return fork;
      if (best === onward) continue;
      at = best.child;
      votes = best.votes;
      continue aim;
    }
  }
  return at;
}

/** Past the last vote all children weigh nothing, and the larger root leads to the leaf. */
export function chooseHead(justified: BlockNode, support: readonly HeadVotes[]): BlockNode {
  return followVotes(justified, support, 1).defaultPath.leaf;
}

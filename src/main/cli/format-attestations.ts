import { toHex } from "../../shared/bytes.js";
import type { BlockBody, Checkpoint } from "../../shared/ssz/containers.js";
import { formatFields, shortRoot } from "./format-report.js";

/** A valid vote can name a slot that no number holds exactly. That one is given as text. */
type Slot = number | string;

interface Place {
  readonly slot: Slot;
  readonly root: string;
}

export interface Votes {
  readonly slot: Slot;
  readonly source: Place;
  readonly target: Place;
  readonly head: Place;
  readonly voters: readonly number[];
}

const slotOf = (slot: bigint): Slot =>
  slot <= Number.MAX_SAFE_INTEGER ? Number(slot) : String(slot);

const placeOf = ({ slot, root }: Checkpoint): Place => ({ slot: slotOf(slot), root: toHex(root) });

export function votesOf({ attestations }: BlockBody): Votes[] {
  return attestations.map(({ aggregationBits, data }) => ({
    slot: slotOf(data.slot),
    source: placeOf(data.source),
    target: placeOf(data.target),
    head: placeOf(data.head),
    voters: aggregationBits.getTrueBitIndexes(),
  }));
}

/** Ascending numbers with their runs joined, such as `0-5, 7`. */
function formatRuns(numbers: readonly number[]): string {
  const firsts = numbers.filter((value, at) => numbers[at - 1] !== value - 1);
  const lasts = numbers.filter((value, at) => numbers[at + 1] !== value + 1);
  return firsts
    .map((first, at) => (first === lasts[at] ? first : `${first}-${lasts[at]}`))
    .join(", ");
}

export function formatVotes({ slot, source, target, head, voters }: Votes): string {
  const formatPlace = (place: Place): string => `slot ${place.slot}  ${shortRoot(place.root)}`;
  return formatFields({
    attestation: `slot ${slot}`,
    "  source": formatPlace(source),
    "  target": formatPlace(target),
    "  head": formatPlace(head),
    "  voters": `${formatRuns(voters)} (${voters.length} in all)`,
  });
}

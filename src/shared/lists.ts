/** `items` in runs of `size`; the last may be shorter. */
export function* pagesOf<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let first = 0; first < items.length; first += size) yield items.slice(first, first + size);
}

/** Ascending numbers with their runs joined, such as `["0-5", "7"]`. */
export function runsOf(numbers: readonly number[]): string[] {
  const firsts = numbers.filter((value, at) => numbers[at - 1] !== value - 1);
  const lasts = numbers.filter((value, at) => numbers[at + 1] !== value + 1);
  return firsts.map((first, at) => (first === lasts[at] ? `${first}` : `${first}-${lasts[at]}`));
}

/** The groups come in the order of their first items. Node 20 lacks `Map.groupBy`. */
export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

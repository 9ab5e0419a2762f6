/** `items` in runs of `size`; the last may be shorter. */
export function* pagesOf<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let first = 0; first < items.length; first += size) yield items.slice(first, first + size);
}

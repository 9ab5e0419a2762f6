/** Enough of a root to tell blocks apart. Commands take it as an id. */
export const shortRoot = (root: string): string => root.slice(0, 10);

/** About a millisecond's work. */
const CHARACTERS_PER_PIECE = 65_536;

/** Joins many short texts into pieces that are each worth a write. */
export function* joinTexts(texts: Iterable<string>): Generator<Buffer> {
  let pending = "";
  for (const text of texts) {
    pending += text;
    if (pending.length < CHARACTERS_PER_PIECE) continue;
    yield Buffer.from(pending);
    pending = "";
  }
  yield Buffer.from(pending);
}

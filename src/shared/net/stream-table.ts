/** The open streams of one thread, by the ids under which another thread calls for them. */
export class StreamTable<Stream> {
  readonly #open = new Map<number, Stream>();
  #lastId = 0;

  add(stream: Stream): number {
    this.#open.set(++this.#lastId, stream);
    return this.#lastId;
  }

  require(id: number): Stream {
    const stream = this.#open.get(id);
    if (!stream) throw new Error("the stream is closed");
    return stream;
  }

  remove(id: number): Stream | undefined {
    const stream = this.#open.get(id);
    this.#open.delete(id);
    return stream;
  }

  ids(): number[] {
    return [...this.#open.keys()];
  }
}

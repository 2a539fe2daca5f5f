export type Words = Partial<Record<string, string>>;

/** A table to look up by keys from outside, where a model or a rule may be called "constructor". */
export const words = (table: Words): Words => Object.assign(Object.create(null), table);

// Controls that are bound to one property of a model object.
import { h } from "../lib/dom.js";
import { button, select } from "../lib/ui.js";

/**
 * Returns the control factories for the model object `id`. A control calls `editor.onChange()` if only a value
 * changed, and `editor.rerender(key)` if the set of controls may have. `key` is the data-key of the control to focus.
 */
export function createControls(editor, id) {
  const key = (name) => `${id}.${name}`;
  return {
    dropdown(label, state, property, options, afterChange) {
      const onchange = ({ target }) => {
        state[property] = target.value;
        afterChange?.();
        editor.rerender();
      };
      return select({ "aria-label": label, "data-key": key(label), onchange }, options, state[property]);
    },
    text(label, state, property, attributes) {
      const oninput = ({ target }) => {
        state[property] = target.value;
        editor.onChange();
      };
      return h("input", {
        "aria-label": label, "data-key": key(label), value: state[property], autocomplete: "off", spellcheck: "false", oninput, ...attributes,
      });
    },
    /** `mutate` changes the model, and may return the key to focus. */
    add: (text, mutate) => button(`+ ${text}`, () => editor.rerender(mutate()), "quiet", { "data-key": key(text) }),
    remove(label, mutate, keyToFocus) {
      const onclick = () => {
        mutate();
        editor.rerender(keyToFocus);
      };
      return button("×", onclick, "quiet remove", { "aria-label": label, title: label, "data-key": key(label) });
    },
  };
}

/** A labelled row of controls. */
export const line = (label, ...children) => h("div", { class: "line" }, h("span", { class: "line-label" }, label), h("div", { class: "controls" }, children));

export const createRemover = (items, item) => () => items.splice(items.indexOf(item), 1);

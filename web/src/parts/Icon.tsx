const PATHS = {
  logo: "M4 8h6c4 0 2 8 6 8h4M9 13v6",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5Z",
  signOut: "M10 4H5v16h5M15 8l4 4-4 4M9 12h10",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  close: "M6 6l12 12M18 6 6 18",
  back: "M14 6l-6 6 6 6",
  open: "M10 6l6 6-6 6",
  add: "M12 5v14M5 12h14",
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton(props: { name: keyof typeof PATHS; label: string; onClick: () => void }) {
  return (
    <button type="button" class="quiet" aria-label={props.label} title={props.label} onClick={props.onClick}>
      <Icon name={props.name} />
    </button>
  );
}

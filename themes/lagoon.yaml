# Teal on dark green.
dark: true
primary: "#4fd1c5"
secondary: "#b3a4f5"
accent: "#8fdcf7"
success: "#8ee08a"
warning: "#f2c86b"
error: "#ff8b8b"
foreground: "#d3e8e4"
background: "#0c1a1c"
surface: "#112326"
panel: "#1b3539"

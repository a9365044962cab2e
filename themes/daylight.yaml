# For a bright room.
dark: false
primary: "#1d55c4"
secondary: "#7a35b8"
accent: "#0a6a85"
success: "#1c7030"
warning: "#8f5600"
error: "#c01c32"
foreground: "#1e2430"
background: "#fbfbf8"
surface: "#f2f2ee"
panel: "#e4e6ea"
muted: "#59606d"

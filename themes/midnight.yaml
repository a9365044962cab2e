# The default: soft colours on deep blue.
dark: true
primary: "#7aa2f7"
secondary: "#bb9af7"
accent: "#7dcfff"
success: "#9ece6a"
warning: "#e0af68"
error: "#f7768e"
foreground: "#c8d0f0"
background: "#14151f"
surface: "#1a1c29"
panel: "#262a3f"

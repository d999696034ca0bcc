fn main() -> std::process::ExitCode {
    sgtui::run()
}

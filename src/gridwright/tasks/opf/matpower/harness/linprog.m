function varargout = linprog(c, varargin)
% The Optimization Toolbox's call, which Octave lacks. Options are ignored.
[varargout{1:max(nargout, 1)}] = quadprog(sparse(numel(c), numel(c)), c, varargin{1:min(end, 6)});
end
